"""Types, checks of arguments, atomic files and progress bars."""
