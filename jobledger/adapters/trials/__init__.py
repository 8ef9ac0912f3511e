"""How a trial's job gets its parameters and gives its metrics, under any executor."""
