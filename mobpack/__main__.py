from mobpack.cli import main

main(prog_name="mobpack")
