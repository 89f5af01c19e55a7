two: true
