"""Secrets held in memory, for a client that is tested without the service."""

from domain.secrets import SecretMissing


class Vault:
    def __init__(self, **values):
        self._values = values

    def resolve(self, ref):
        if ref not in self._values:
            raise SecretMissing
        return self._values[ref]

    def every_value(self):
        return {value for values in self._values.values() for value in values}
