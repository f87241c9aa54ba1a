name: speed
speed: 0.15
warp: 0.1
gain: 10
