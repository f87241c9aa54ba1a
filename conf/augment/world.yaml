# Noise, rooms, telephones and sounds without speech.
name: world
noisy: 0.4
reverb: 0.4
band: 0.2
codec: 0.08
clipping: 0.05
edges: 0.1
speechless: 0.05
