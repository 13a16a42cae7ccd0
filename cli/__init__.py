"""The command line: parse, call the library, print. Commands import the library when called."""
