two: false
