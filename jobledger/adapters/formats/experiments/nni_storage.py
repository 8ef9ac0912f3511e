"""The storage of NNI's Kubernetes platforms, as a volume."""

from jobledger.adapters.formats.experiments.section import Section
from jobledger.domain.job import volumes
from jobledger.domain.job.spec import Volume

#: Where NNI mounts it.
_MOUNT = "/tmp/mount"


def volumes_of(service: Section) -> tuple[Volume, ...]:
    storage = service.get("storage")
    if isinstance(storage.value, dict):
        kind = storage.get("storageType", "storage")
        nfs = azure = vault = storage
    else:
        kind = storage
        nfs, azure, vault = map(service.get, ("nfs", "azureStorage", "keyVault"))
    server, path = nfs.get("server"), nfs.get("path")
    account, share = azure.get("azureAccount", "accountName"), azure.get("azureShare")
    name, secret = vault.get("keyVaultName", "vaultName"), vault.get("keyVaultKey", "name")
    for section in {id(it): it for it in (nfs, azure, vault)}.values():
        section.leave_rest("a volume is named by its place, and its key by reference")
    if not (kind or server or path or account or share):
        return ()
    is_nfs = (kind.one_of("nfs", "azureStorage") or ("azureStorage" if account else "nfs")) == "nfs"
    for field in (server, path) if is_nfs else (account, share, name, secret):
        if not field or field.placeholder:
            problem = f"{field.placeholder} is a template's placeholder" if field else "it is blank"
            # On this machine nothing is mounted, so the file will do as it is.
            say = field.obstacle if field.file.start.ships_code else field.warn
            say(f"{problem}: fill it in, or remove the storage, which trials' code does not need")
            return ()
    if is_nfs:
        volume = Volume("nfs", f"{server.text()}:{path.text()}", _MOUNT)
    else:
        reference = f"{volumes.VAULT_PREFIX}{name.text()}/{secret.text()}"
        volume = Volume(
            "azure", f"{account.text()}/{share.text()}".lower(), _MOUNT, False, reference
        )
    for problem in volumes.problems(volume):
        raise (nfs if is_nfs else azure).error(problem)
    return (volume,)
