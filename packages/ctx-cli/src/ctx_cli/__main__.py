"""`python -m ctx_cli`, which is how torchrun starts ctx."""

from ctx_cli.main import main

main()
