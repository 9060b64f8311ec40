import os
import re
import shutil
import subprocess

import pytest
import yaml

from kerasmed.serving.server_files import write_server_files

FIRST_RELEASE = """\
# `docker compose up` in this folder serves every model in it: gRPC on 8500, REST on 8501.
services:
  serving:
    image: tensorflow/serving:${SERVING_VERSION:-latest}
    # TF Serving has no authentication, so it listens on this machine alone.
    ports:
      - "127.0.0.1:8500:8500"
      - "127.0.0.1:8501:8501"
    volumes:
      - .:/models:ro
    command:
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=60
      - --rest_api_timeout_in_ms=300000
      # Batching fails requests whose sizes differ, so turn it on only for models with one input size.
      - --enable_batching=${BATCHING:-false}
      - --batching_parameters_file=/models/batching.config
"""


@pytest.mark.skipif(not shutil.which("sh"), reason="there is no sh to run the container's command")
@pytest.mark.parametrize("batching", ["", "false", "true"])
def test_the_server_gets_the_batching_file_only_with_batching_on(batching, tmp_path):
    """TF Serving's `Server::BuildAndStart` refuses the one without the other."""
    write_server_files(tmp_path)
    text = (tmp_path / "compose.yaml").read_text()
    text = re.sub(r"\$\{BATCHING:-(\w+)\}", lambda match: batching or match[1], text).replace("$$", "$")
    service = yaml.safe_load(text)["services"]["serving"]
    server = tmp_path / "tensorflow_model_server"
    server.write_text('#!/bin/sh\necho "$@"\n')
    server.chmod(0o700)
    command = [*service["entrypoint"], *service["command"]]
    words = subprocess.check_output(command, env=os.environ | {"PATH": str(tmp_path)}, text=True).split()
    flags = dict(word.removeprefix("--").split("=") for word in words)
    assert ("batching_parameters_file" in flags) == (flags.get("enable_batching") == "true") == (batching == "true")
    assert (flags["rest_api_port"], flags["model_config_file"]) == ("8501", "/models/models.config")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_first_releases_compose_file_is_mended_unless_it_was_edited(newline, tmp_path, capsys):
    compose = tmp_path / "compose.yaml"
    write_server_files(tmp_path)
    sound = compose.read_text()
    compose.write_text(FIRST_RELEASE, newline=newline)
    write_server_files(tmp_path)
    assert compose.read_text() == sound and "Updated" in capsys.readouterr().out

    edited = FIRST_RELEASE.replace(":8501:", ":9501:")
    compose.write_text(edited)
    write_server_files(tmp_path)
    assert compose.read_text() == edited and "Remove its --batching_parameters_file" in capsys.readouterr().out
