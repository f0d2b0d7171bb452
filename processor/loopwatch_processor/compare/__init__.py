"""What changed between a baseline and a candidate. `question.answer` is the way in."""
