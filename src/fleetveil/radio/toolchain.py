"""Finds ns-3 and a compiler, and builds the radio programs."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fleetveil.errors import InputError
from fleetveil.processes import die_with_parent

SOURCES = Path(__file__).parent / "program"
_MODULES = ("wifi", "internet", "propagation", "mobility", "network", "core")


@dataclass(frozen=True)
class Ns3:
    version: str
    prefix: Path
    core: Path

    @classmethod
    def find(cls) -> "Ns3":
        """The installation named by FLEETVEIL_NS3, or else the `ns3` wheel's."""
        if own := os.environ.get("FLEETVEIL_NS3"):
            prefixes = [Path(own).resolve()]
            problem = f"FLEETVEIL_NS3={own} holds no include/ns3 and lib/libns3.*-core*.so. Name the prefix "
            problem += "that `./ns3 install` filled, or unset it."
        else:
            wheel = importlib.util.find_spec("ns3")
            prefixes = [Path(folder) for folder in (wheel and wheel.submodule_search_locations) or ()]
            problem = "ns-3 is not installed. Run `pip install --no-deps 'ns3==3.44.*'`, set FLEETVEIL_NS3 "
            problem += "to your own installation, or use link=ideal."
        for prefix in prefixes:
            for core in sorted(prefix.glob("lib*/libns3*-core*.so")):
                if (prefix / "include" / "ns3").is_dir():
                    return cls(re.sub(r"^libns|-core.*", "", core.name), prefix, core)
        raise InputError(problem)

    def flags(self) -> list[str]:
        libraries = [self.core.with_name(self.core.name.replace("-core", f"-{name}")) for name in _MODULES]
        rpath = ["-Xlinker", "-rpath", "-Xlinker", str(self.core.parent)]
        return ["-isystem", str(self.prefix / "include"), *map(str, libraries), *rpath]


def find_compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX") or "g++")
    if not shutil.which(command[0]):
        raise InputError(
            f"The C++ compiler {command[0]} was not found, and the radio is compiled on first use. Install "
            "g++ 11 or later (Debian and Ubuntu: apt install g++), name one in CXX, or use link=ideal."
        )
    return command


def compile_program(name: str, folder: Path) -> Path:
    """Builds `ns3` or `replay` in `folder`."""
    program = folder / name
    libraries = Ns3.find().flags() if name == "ns3" else []
    command = [*find_compiler(), "-std=c++20", "-O2", str(SOURCES / f"{name}.cc"), "-o", str(program)]
    done = subprocess.run([*command, *libraries], capture_output=True, text=True, preexec_fn=die_with_parent)
    if done.returncode:
        raise InputError(
            f"{command[0]} could not build the {name} link. It takes a C++20 compiler, such as g++ 11 or "
            f"later; name one in CXX. It said:\n{done.stderr.strip()[:1500]}"
        )
    return program
