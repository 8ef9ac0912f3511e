"""The job that runs each trial of an NNI configuration, and the site that it runs at."""

from msgspec.structs import replace

from jobledger.adapters.formats.experiments import code, nni_storage
from jobledger.adapters.formats.experiments.section import Section, folded
from jobledger.domain.job import roles
from jobledger.domain.job.spec import Framework, Role, Spec
from jobledger.domain.quantities import parse_size

_OPERATORS: dict[str, Framework] = {"tf-operator": "tensorflow", "pytorch-operator": "pytorch"}
_ON_KUBERNETES = ("kubeflow", "frameworkcontroller")
_DEFAULT_IMAGE = "msranni/nni:latest"
_SITE_DECIDES = "the site says where and how jobs run"
#: Version 1 has a section for each platform, whichever is in use.
_V1_SECTIONS = (
    "localConfig remoteConfig machineList paiConfig paiYarnConfig dltsConfig amlConfig dlcConfig "
    "adlConfig hybridConfig kubeflowConfig frameworkcontrollerConfig"
)


def of_v1(top: Section) -> Spec:
    platform, trial = top.need("trainingServicePlatform"), top.need("trial")
    name = folded(platform.text() or "")
    service = top.get(f"{name}Config")
    spec = _job(
        name, trial, service, trial.get("command"), trial.get("gpuNum"), trial.get("codeDir")
    )
    for key in _V1_SECTIONS.split():
        if (other := top.get(key)) and other.place != service.place:
            other.warn(f"not used, as {_SITE_DECIDES}")
    trial.leave_rest(_SITE_DECIDES)
    service.leave_rest(_SITE_DECIDES)
    return replace(spec, sites=_sites(platform, [name]))


def of_v2(top: Section) -> Spec:
    given = top.need("trainingService")
    services = given.each()
    names = [folded(service.need("platform").text() or "") for service in services]
    if len(services) == 1:
        name, service = names[0], services[0]
    else:
        given.warn("these platforms' settings are not used: every trial runs trialCommand")
        name, service = "hybrid", Section(top.file, given.place, None)
    # A platform's section may repeat these, and then has the last word.
    keys = ("trialCommand", "trialGpuNumber", "trialCodeDirectory")
    outer = [top.get(key) for key in keys]
    inner = [service.get(key) or default for key, default in zip(keys, outer, strict=True)]
    spec = _job(name, service, service, *inner)
    service.leave_rest(_SITE_DECIDES)
    return replace(spec, sites=_sites(given, names))


def _sites(where: Section, platforms: list[str]) -> tuple[str, ...]:
    if site := where.file.start.site:
        return (site,)
    if platforms == ["local"]:
        return ("local",)
    where.obstacle(
        f"the platform is {', '.join(platforms) or 'missing'}: say which site stands for it with "
        "--site NAME, or run the trials on this machine with --site local"
    )
    return ()


def _job(
    platform: str,
    trial: Section,
    service: Section,
    command: Section,
    gpus: Section,
    directory: Section,
) -> Spec:
    if platform == "kubeflow":
        spec, parts = _kubeflow(trial, service, command)
        directory = _shared_directory([part.get("codeDirectory") for part in parts]) or directory
    elif platform == "frameworkcontroller":
        spec, parts = _framework_controller(trial.need("taskRoles"), command)
    else:
        if not command:
            raise command.error("it is missing: say what each trial runs")
        spec, parts = _alone(_role("trial", trial, command, None, gpus)), []
    for part in parts:
        part.leave_rest(_SITE_DECIDES)
    if platform in _ON_KUBERNETES:
        spec = replace(spec, volumes=nni_storage.volumes_of(service))
    return code.placed(spec, directory)


def _kubeflow(trial: Section, service: Section, command: Section) -> tuple[Spec, list[Section]]:
    framework = _OPERATORS[service.need("operator").one_of(*_OPERATORS) or ""]
    service.get("apiVersion")  # The executor asks the cluster which version it serves.
    parts = {name: part for name in ("master", "worker", "ps") if (part := trial.get(name))}
    found = [_role(name, part, command, _DEFAULT_IMAGE) for name, part in parts.items()]
    spec = roles.with_roles(Spec(), framework, found)
    for problem in roles.problems(spec):
        raise trial.error(problem)
    return spec, list(parts.values())


def _framework_controller(given: Section, command: Section) -> tuple[Spec, list[Section]]:
    if not (parts := given.each()):
        raise given.error("list one role or more")
    found = [_role(it.get("name").text() or "", it, command, _DEFAULT_IMAGE) for it in parts]
    if sum(role.replicas for role in found) > 1:
        given.obstacle(
            "FrameworkController's tasks find each other in a way that Jobledger lacks, so only a "
            "trial of one task can run: write the roles for the kubeflow platform"
        )
    return _alone(found[0]), parts


def _role(
    name: str, part: Section, fallback: Section, image: str | None, gpus: Section | None = None
) -> Role:
    command = part.get("command") or fallback
    if not (line := (command.text() or "").strip()):
        raise part.error("it needs a command")
    image = part.get("dockerImage", "image").text() or image
    return Role(
        name,
        replicas=part.get("replicas", "taskNumber", "taskNum").whole(1) or 1,
        # NNI's machines run it with bash, which an image may lack.
        command=("/bin/sh" if image else "/bin/bash", "-c", line),
        image=image,
        cpus=part.get("cpuNumber", "cpuNum", "trialCpuNumber").whole() or 1,
        memory=part.get("memorySize", "memoryMB", "trialMemorySize").parsed(_bytes) or None,
        gpus=(gpus or part.get("gpuNumber", "gpuNum")).whole() or 0,
    )


def _alone(role: Role) -> Spec:
    return Spec(
        command=role.command,
        image=role.image,
        cpus=int(role.cpus),
        memory=role.memory,
        gpus=role.gpus,
    )


def _shared_directory(directories: list[Section]) -> Section | None:
    given = [directory for directory in directories if directory]
    for other in given[1:]:
        if other.text() != given[0].text():
            other.obstacle("a trial has one code directory: give every role the same")
    return given[0] if given else None


def _bytes(text: str) -> int:
    return parse_size(f"{text}mb" if text.isdigit() else text)
