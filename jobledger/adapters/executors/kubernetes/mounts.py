"""The volumes and secrets of one attempt's pods."""

from base64 import b64encode
from collections.abc import Iterator

from jobledger.adapters.executors.kubernetes import kinds
from jobledger.adapters.executors.kubernetes.kinds import Kind, Object
from jobledger.adapters.executors.kubernetes.settings import Settings
from jobledger.domain.errors import Refused
from jobledger.domain.job.spec import Volume
from jobledger.domain.job.volumes import VAULT_PREFIX

ARCHIVE = "/jobledger/in/sandbox.tgz"

_AZURE_KEY = "azurestorageaccountkey"


class Mounts:
    """Gathers them, and the objects that must exist before the pods do."""

    def __init__(self, token: str, settings: Settings) -> None:
        self._token, self._settings = token, settings
        self.volumes: list[Object] = []
        self.mounts: list[Object] = []
        self.env: list[Object] = []
        self.has_archive = False
        self._private: dict[str, bytes] = {}
        #: By vault: its secret's name, and the Secret and the key that the driver copies it to.
        self._vaults: dict[str, list[tuple[str, str, str]]] = {}

    def mount(self, path: str, source: Object, **how: object) -> None:
        """A pod that lists one claim as two volumes never starts, so mounts share theirs."""
        same = (each["name"] for each in self.volumes if source.items() <= each.items())
        if "emptyDir" in source or not (name := next(same, None)):
            name = f"jobledger-{len(self.volumes)}"
            self.volumes.append({"name": name, **source})
        self.mounts.append({"name": name, "mountPath": path, **how})

    def add_volume(self, volume: Volume, **how: object) -> None:
        source: Object
        if volume.kind == "nfs":
            server, _, path = volume.source.partition(":/")
            source = {"nfs": {"server": server, "path": f"/{path}"}}
        elif volume.kind == "pvc":
            source = {"persistentVolumeClaim": {"claimName": volume.source}}
        else:
            account, _, share = volume.source.partition("/")
            secret = str(volume.secret)
            if secret.startswith(VAULT_PREFIX):
                secret = self._from_vault(secret, _AZURE_KEY)
            attributes = {"storageAccount": account, "shareName": share, "secretName": secret}
            source = {"csi": {"driver": "file.csi.azure.com", "volumeAttributes": attributes}}
        self.mount(volume.mount, source, readOnly=volume.read_only, **how)

    def add_archive(self, archive: bytes) -> None:
        directory, _, key = ARCHIVE.rpartition("/")
        self._private[key], self.has_archive = archive, True
        items = [{"key": key, "path": key}]
        self.mount(directory, {"secret": {"secretName": self._token, "items": items}})

    def add_private(self, variable: str, value: str) -> None:
        """It goes in a Secret, since many more may read a pod's spec."""
        key = f"variable-{len(self.env)}"
        self._private[key] = value.encode(errors="surrogateescape")
        self._refer(variable, self._token, key)

    def add_reference(self, variable: str, reference: str) -> None:
        if reference.startswith(VAULT_PREFIX):
            self._refer(variable, self._from_vault(reference, "value"), "value")
        else:
            self._refer(variable, *reference.split("/"))

    def objects(self) -> Iterator[tuple[Kind, str, Object]]:
        """The kind, name and body of each."""
        if self._private:
            data = {key: b64encode(value).decode() for key, value in self._private.items()}
            yield kinds.SECRET, self._token, {"data": data, "immutable": True}
        for number, (vault, wanted) in enumerate(self._vaults.items()):
            # Names were checked to be words, so they are safe in this YAML.
            listed = "".join(
                f'  - |\n    objectName: "{name}"\n    objectType: secret\n'
                for name in dict.fromkeys(name for name, _, _ in wanted)
            )
            parameters = {
                "keyvaultName": vault,
                "tenantId": self._settings.vault_tenant,
                "clientID": self._settings.vault_client,
                "objects": f"array:\n{listed}",
            }
            copies = [
                {"secretName": secret, "type": "Opaque", "data": [{"objectName": name, "key": key}]}
                for name, secret, key in wanted
            ]
            spec = {"provider": "azure", "parameters": parameters, "secretObjects": copies}
            yield kinds.PROVIDER_CLASS, f"{self._token}-{number}", {"spec": spec}

    def _refer(self, variable: str, secret: str, key: str) -> None:
        source = {"secretKeyRef": {"name": secret, "key": key}}
        self.env.append({"name": variable, "valueFrom": source})

    def _from_vault(self, reference: str, key: str) -> str:
        """The name of the Secret that will hold it. The driver fills it when a pod mounts it."""
        if not (self._settings.vault_tenant and self._settings.vault_client):
            raise Refused(
                f"for {reference}, give the site the options vault_tenant and vault_client"
            )
        vault, _, name = reference.removeprefix(VAULT_PREFIX).partition("/")
        if vault not in self._vaults:
            attributes = {"secretProviderClass": f"{self._token}-{len(self._vaults)}"}
            driver = {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": attributes}
            source = {"csi": driver | {"readOnly": True}}
            self.mount(f"/jobledger/vaults/{vault}", source, readOnly=True)
            self._vaults[vault] = []
        secret = f"{self._token}-vault-{sum(map(len, self._vaults.values()))}"
        self._vaults[vault].append((name, secret, key))
        return secret
