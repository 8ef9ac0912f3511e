"""botocore's Stubber for what moto lacks: AWS's errors, sorted lists, and two kinds of stop.

A Stubber takes every call of its client, in one order. So each operation has a client and a Stubber
of its own, and a call goes there while that has an answer waiting, and otherwise to moto.
"""

from botocore.stub import Stubber

_STOPS = {"stop_training_job": "TrainingJobName", "stop_transform_job": "TransformJobName"}


class Stubs:
    def __init__(self, session, account):
        self._session, self._account, self._stubbers = session, account, {}
        #: The methods whose stubbed call reaches moto first, as one does whose answer is lost.
        self._lost = set()
        #: The jobs that were stopped through a stub.
        self.stopped = []

    def __getitem__(self, method):
        if method not in self._stubbers:
            stubber = Stubber(self._session.client("sagemaker"))
            stubber.activate()
            self._stubbers[method] = stubber
        return self._stubbers[method]

    def fail(self, method, *codes, message="", status=400):
        for code in codes:
            self[method].add_client_error(method, code, message, status)

    def lose(self, method):
        self._lost.add(method)
        self.fail(method, "InternalFailure", status=500)

    def clear(self, method):
        del self._stubbers[method]

    def is_pending(self, method):
        try:
            if method in self._stubbers:
                self[method].assert_no_pending_responses()
        except AssertionError:
            return True
        return False

    def pending(self):
        return [method for method in list(self._stubbers) if self.is_pending(method)]

    def call(self, real, method, request):
        if method in _STOPS and not self.is_pending(method):
            self._stop(method, request[_STOPS[method]])
        if not self.is_pending(method):
            return getattr(real, method)(**request)
        if method in self._lost:
            self._lost.remove(method)
            getattr(real, method)(**request)
        return getattr(self[method].client, method)(**request)

    def _stop(self, method, name):
        if name not in self._account.jobs:
            self.fail(method, "ValidationException", message="Requested resource not found.")
        elif (status := self._account.status(name)) != "InProgress":
            said = f"The request was rejected because the job is in status {status}."
            self.fail(method, "ValidationException", message=said)
        else:
            self[method].add_response(method, {}, {_STOPS[method]: name})
            self.stopped.append(name)
            self._account.end(name, "Stopped", SecondaryStatus="Stopped")


class Routed:
    """A SageMaker client."""

    def __init__(self, real, stubs):
        self._real, self._stubs = real, stubs

    def __getattr__(self, name):
        if name in self._real.meta.method_to_api_mapping:
            return lambda **request: self._stubs.call(self._real, name, request)
        return getattr(self._real, name)
