"""The originals of clipped results, and the tool that reads them."""
