from jobledger import JobSpec


def end(ledger, **spec):
    [job] = ledger.wait(ledger.submit(JobSpec(site="k8s", **spec)).id, timeout=30)
    return job


def text(ledger, job, role="stdout"):
    files = [file for file in ledger.attempts(job.id)[-1].files if file.role == role]
    return b"".join(b"".join(ledger.port.read_file(file.digest)) for file in files).decode()
