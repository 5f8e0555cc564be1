"""What the model gets of a result that is over the cap. No I/O."""
