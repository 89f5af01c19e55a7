"""Files in, an index of tensors out. Containers decode bytes; layouts say what the parts mean."""
