from rampway.cli import main

main()
