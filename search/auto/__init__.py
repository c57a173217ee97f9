"""`qasearch run auto`: writing a space that suits the data, the hardware and the budget."""
