"""The one exception that means "your input is wrong", as opposed to "our code is wrong"."""


class InputError(ValueError):
    """A bad file, message, setting or argument. Its text is one line that names the cause."""


def one_line(error: BaseException) -> str:
    """Another library's error, fit to be quoted in ours."""
    return " ".join(str(error).split()) or type(error).__name__
