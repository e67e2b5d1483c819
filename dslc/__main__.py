from dslc.cli.main import main

main()
