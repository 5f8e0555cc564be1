"""Where the parts are assembled, and the actions of the core carried out."""
