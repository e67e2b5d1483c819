"""A compiler and runtime for array scripts. The command line is the public interface; these modules are private."""
