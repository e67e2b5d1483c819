"""An interpreter for the Java expressions that scripts apply to cells. Only the listed methods can be reached."""
