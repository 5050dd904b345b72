from horocast.cli import main

main()
