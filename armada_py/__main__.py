from armada_py.cli import main

main()
