"""Pure decisions: from the folded state and a round's record to events. No I/O, clock, randomness or hash order."""
