from darknet_py.cli import main

main(prog_name="darknet-py")
