"""The fleet breakers, and the control service through which agents and operators reach them."""
