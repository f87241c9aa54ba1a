name: char
