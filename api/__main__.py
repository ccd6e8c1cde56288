from habitus._cli import main

main()
