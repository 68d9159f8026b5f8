"""Functions of numbers, traced once and then evaluated, differentiated, compiled or saved."""
