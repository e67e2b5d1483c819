"""Language-neutral matrix operations, each with a shape rule and a reference kernel."""
