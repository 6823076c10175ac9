"""The graph of primitive ops that every back end runs, how a cfg becomes one, and how it is optimised."""
