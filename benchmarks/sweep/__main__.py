"""Makes the folder a package, which `python benchmarks/sweep` does not."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from sweep.command import main

    main()
