import asyncio
import errno
import socket
from contextlib import ExitStack

from aiohttp import web

from scoregate_processor.gateway.listener import GracefulListener
from scoregate_processor.runtime.http import bind_socket
from scoregate_processor.runtime.loop import run_coroutine
from scoregate_processor.runtime.task_group import open_task_group


async def count_iterations_to_serve(connection_count, server_socket):
    served_requests, application = [], web.Application()

    async def record_request(request):
        served_requests.append(request)
        return web.Response()

    application.router.add_get("/", record_request)
    async with (
        open_task_group() as task_group,
        GracefulListener(lambda: 0, 60).serve_application(application, server_socket, task_group),
        asyncio.timeout(20),
    ):
        with ExitStack() as connections:
            for _ in range(connection_count):
                connection = socket.create_connection(server_socket.getsockname())
                connections.enter_context(connection).sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            iteration_count = 0
            while len(served_requests) < connection_count:
                iteration_count += 1
                await asyncio.sleep(0)
    return iteration_count


def test_listener_accepts_many_connections_in_few_loop_iterations():
    assert run_coroutine(count_iterations_to_serve(100, bind_socket("127.0.0.1", 0))) < 20


def test_listener_resumes_accepting_after_emfile(caplog):
    class ExhaustedSocket(socket.socket):
        failure_count = 2

        def accept(self):
            if self.failure_count:
                self.failure_count -= 1
                raise OSError(errno.EMFILE, "Too many open files")
            return super().accept()

    server_socket = ExhaustedSocket(fileno=bind_socket("127.0.0.1", 0).detach())
    run_coroutine(count_iterations_to_serve(1, server_socket))
    assert caplog.messages == ["cannot accept a connection"] * 2
