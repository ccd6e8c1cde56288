"""What the learner has to tell the user."""


class Warnings:
    """Gives each message once in a phase."""

    def __init__(self) -> None:
        self._given: dict[str, bool] = {}

    def add(self, message: str) -> None:
        self._given.setdefault(message, False)

    def take(self) -> list[str]:
        new = [message for message, given in self._given.items() if not given]
        self._given = dict.fromkeys(self._given, True)
        return new

    def forget(self) -> None:
        self._given = {message: given for message, given in self._given.items() if not given}
