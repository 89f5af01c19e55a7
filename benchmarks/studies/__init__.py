"""Small studies that are really trained from a seed: healthy ones of many kinds, and each fault planted in them."""
