"""Plays a node's kubelet: each pod's command runs on this machine, and its log is served.

There are no containers. A mount is a directory here, whose path replaces the mount's own. But a
pod with mounts in /opt/ml really gets them, from bubblewrap, and sees no more of this machine than
its programs.
"""

import base64
import os
import re
import signal
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from jobledger.adapters.executors.local import processes
from tests.conftest import tool


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def expand(text, env):
    return re.sub(r"\$(?:\$|\((.*?)\))", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)


class Container:
    def __init__(self, argv, env, directory, marker):
        #: Its time, its stream and its text.
        self.lines, self.started_at, self._marker = [], now(), marker
        self.process = subprocess.Popen(
            argv, env=env | {processes.MARKER: marker}, cwd=directory, start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        )  # fmt: skip
        self._readers = [
            threading.Thread(target=self._read, args=[s]) for s in ("Stdout", "Stderr")
        ]
        for reader in self._readers:
            reader.start()
        self.has_ended = False

    def _read(self, stream):
        with getattr(self.process, stream.lower()) as pipe:
            for line in pipe:
                self.lines.append((datetime.now(UTC), stream, line))

    def end(self):
        processes.sweep(self._marker)
        self.process.wait()
        for reader in self._readers:
            reader.join()
        self.has_ended = True

    def state(self):
        if not self.has_ended and self.process.poll() is None:
            return {"running": {"startedAt": self.started_at}}
        self.end()
        code = self.process.returncode
        how = {"exitCode": code} if code >= 0 else {"exitCode": 128 - code, "signal": -code}
        return {"terminated": how | {"startedAt": self.started_at, "finishedAt": now()}}


class Kubelet:
    def __init__(self, cluster, home):
        self._cluster, self._home = cluster, home
        #: By pod name.
        self.containers, self._told, self._kill_at = {}, {}, {}
        self.is_reachable = True
        #: Directories by claim, and entry points by image.
        self.claims, self.entrypoints = {}, {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), LogHandler)
        self._server.kubelet = self
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cluster.plane.certificate, cluster.plane.key)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
        }
        node = {"metadata": {"name": cluster.namespace}, "status": status}
        cluster.plane.ask("POST", "api/v1/nodes", node)

    def close(self):
        for container in self.containers.values():
            container.end()
        self._server.shutdown()
        self._server.server_close()

    def sync(self, pod):
        name, is_deleted = pod["metadata"]["name"], "deletionTimestamp" in pod["metadata"]
        if not pod["spec"].get("nodeName"):
            return
        if name not in self.containers and not is_deleted and not pod["status"].get("message"):
            self.containers[name] = self._start(pod)
        container = self.containers.get(name)
        if container and is_deleted and not container.has_ended:
            if name not in self._kill_at:
                grace = pod["metadata"]["deletionGracePeriodSeconds"]
                self._kill_at[name] = time.monotonic() + grace
                with suppress(ProcessLookupError):
                    os.killpg(container.process.pid, signal.SIGTERM)
            elif time.monotonic() > self._kill_at[name]:
                container.end()
        if container and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            self._tell(pod, container.state())
        if is_deleted and (not container or container.has_ended):
            self._cluster.ask("DELETE", "Pod", name, gracePeriodSeconds=0)

    def _tell(self, pod, state):
        name, ended = pod["metadata"]["name"], state.get("terminated")
        phase = "Running" if not ended else "Failed" if ended["exitCode"] else "Succeeded"
        if self._told.get(name) != phase:
            self._told[name] = phase
            self._cluster.set_pod(pod, phase=phase, state=state)

    def _start(self, pod):
        spec, home = pod["spec"], self._home / pod["metadata"]["uid"]
        home.mkdir(parents=True)
        claims = [str(v[key]) for v in spec.get("volumes", ()) for key in v if "Claim" in key]
        assert len(set(claims)) == len(claims), "a kubelet would wait for its second mount for ever"
        for container in [*spec.get("initContainers", ()), spec["containers"][0]]:
            places = {
                mount["mountPath"]: self._volume(
                    spec, mount["name"], home, mount.get("subPath", "")
                )
                for mount in container.get("volumeMounts", ())
            }
            if any(mount.startswith("/opt/ml/") for mount in places):
                return self._contained(pod, container, places, home)

            def here(text, places=places):
                for mount, place in places.items():
                    if text.startswith(mount):
                        return str(place) + text[len(mount) :]
                return text.replace("/jobledger/", f"{home}/")

            env = {"PATH": os.environ["PATH"]}
            for entry in container.get("env", ()):
                env[entry["name"]] = here(self._value(entry, env, pod))
            argv = [here(expand(w, env)) for w in container["command"] + container.get("args", [])]
            started = Container(argv, env, here(container.get("workingDir", "")) or home, home.name)
            if container is not spec["containers"][0]:
                assert started.process.wait() == 0, started.lines
        return started

    def _contained(self, pod, container, places, home):
        env = {"PATH": "/usr/bin:/bin"}
        for entry in container.get("env", ()):
            env[entry["name"]] = self._value(entry, env, pod)
        argv = [tool("bwrap"), "--unshare-net", "--dev", "/dev", "--tmpfs", "/tmp"]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"):
            argv += ["--ro-bind-try", path, path]
        argv += ["--dir", "/opt", "--dir", "/opt/ml"]
        for mount, place in places.items():
            argv += ["--bind", str(place), mount]
        argv += ["--chdir", container.get("workingDir", "/"), "--"]
        if os.getuid() == 0:  # An image's user need not be the worker's.
            argv += ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        command = container.get("command") or self.entrypoints[container["image"]]
        argv += [expand(word, env) for word in command + container.get("args", [])]
        return Container(argv, env, home, home.name)

    def _volume(self, spec, name, home, below):
        [volume] = (each for each in spec["volumes"] if each["name"] == name)
        if "nfs" in volume:
            return os.path.join(volume["nfs"]["path"], below)
        if claim := volume.get("persistentVolumeClaim"):
            return os.path.join(self.claims[claim["claimName"]], below)
        (place := home / ("in" if "secret" in volume else "work")).mkdir(exist_ok=True)
        for item in volume.get("secret", {}).get("items", ()):
            data = self._secret(volume["secret"]["secretName"], item["key"])
            (place / item["path"]).write_bytes(data)
        return place

    def _value(self, entry, env, pod):
        source = entry.get("valueFrom", {})
        if "secretKeyRef" in source:
            return self._secret(**source["secretKeyRef"]).decode()
        if "fieldRef" in source:
            return pod["metadata"]["annotations"][source["fieldRef"]["fieldPath"].split("'")[1]]
        return expand(entry.get("value", ""), env)

    def _secret(self, name, key):
        return base64.b64decode(self._cluster.ask("GET", "Secret", name)["data"][key])


class LogHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, kubelet = urlsplit(self.path), self.server.kubelet
        query, container = (
            dict(parse_qsl(url.query)),
            kubelet.containers.get(url.path.split("/")[3]),
        )
        if not (container and kubelet.is_reachable):
            return self.send_error(400 if kubelet.is_reachable else 500)
        self.send_response(200)
        self.end_headers()
        since, sent = datetime.fromisoformat(query.get("sinceTime", "2000-01-01T00:00:00Z")), 0
        with suppress(OSError):
            while True:
                is_last = container.has_ended or query.get("follow") != "true"
                for at, stream, line in container.lines[sent:]:
                    sent += 1
                    if at >= since and query.get("stream", "All") in ("All", stream):
                        stamp = at.strftime("%Y-%m-%dT%H:%M:%S.%f000Z ").encode()
                        self.wfile.write(stamp * ("timestamps" in query) + line)
                if is_last:
                    return
                time.sleep(0.02)

    def log_message(self, *_):
        pass
