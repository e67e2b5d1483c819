"""The front end for DaphneDSL: a parser, and a lowering that settles every type before the run."""
