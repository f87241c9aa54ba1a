name: phones
