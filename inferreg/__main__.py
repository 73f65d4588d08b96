"""`python -m inferreg` is the `inferreg` command."""

from inferreg.cli import main

if __name__ == "__main__":
    main()
