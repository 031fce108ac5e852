"""Builds the C++ extension: each source in csrc/ once, and each in csrc/per_target/ for every target."""

import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SOURCES = Path("csrc")
FLAGS_FILE = SOURCES / "flags.mk"


def read_flags() -> dict[str, list[str]]:
    lines = [line for line in FLAGS_FILE.read_text().splitlines() if line and not line.startswith("#")]
    return {name: flags for name, _, *flags in map(str.split, lines)}


def is_stale(object_file: Path) -> bool:
    """Whether any file that the compiler read for this object has changed since."""
    dependencies = object_file.with_suffix(".d")
    if not (object_file.exists() and dependencies.exists()):
        return True
    inputs = [Path(word) for word in dependencies.read_text().split()[1:] if word != "\\"]
    built = object_file.stat().st_mtime
    return any(not path.exists() or path.stat().st_mtime > built for path in [*inputs, FLAGS_FILE])


class BuildForEveryTarget(build_ext):
    def build_extension(self, extension: Extension) -> None:
        flags = read_flags()
        targets = {"portable": [], **self.supported_targets(flags)}
        common = [*flags["common"], "-g0", "-MMD", f"-DDIAGCFM_TARGETS={','.join(targets)}"]
        jobs = [(source, "shared", common) for source in sorted(SOURCES.glob("*.cpp"))]
        # The linker keeps the first copy of an inline function, so the plainest target must come first.
        for target, target_flags in targets.items():
            arguments = [*common, *target_flags, f"-DDIAGCFM_TARGET={target}"]
            jobs += [(source, target, arguments) for source in sorted(SOURCES.glob("per_target/*.cpp"))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda job: self.compile_if_stale(*job), jobs))
        self.compiler.link_shared_object(
            objects, self.get_ext_fullpath(extension.name), extra_postargs=["-pthread"], target_lang="c++"
        )

    def supported_targets(self, flags: dict[str, list[str]]) -> dict[str, list[str]]:
        """This architecture's targets, less those that an older compiler does not know."""
        architecture = sysconfig.get_platform().rpartition("-")[2].replace("arm64", "aarch64")
        probe = Path(self.build_temp, "probe.cpp")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.touch()
        targets = {}
        for name, target_flags in flags.items():
            if name.startswith(f"{architecture}."):
                try:
                    self.compiler.compile([str(probe)], self.build_temp, extra_postargs=target_flags)
                    targets[name.partition(".")[2]] = target_flags
                except CompileError:
                    self.warn(f"the compiler cannot build {name}, so that target is left out")
        return targets

    def compile_if_stale(self, source: Path, folder: str, arguments: list[str]) -> str:
        output = os.path.join(self.build_temp, folder)
        (object_file,) = self.compiler.object_filenames([str(source)], output_dir=output)
        if self.force or is_stale(Path(object_file)):
            includes = [str(SOURCES), pybind11.get_include()]
            self.compiler.compile([str(source)], output, include_dirs=includes, extra_postargs=arguments)
        return object_file


setup(
    packages=[*find_packages(include=["diagcfm*"]), "diagcfm.kernels"],
    package_dir={"diagcfm": "diagcfm", "diagcfm.kernels": "kernels"},
    ext_modules=[Extension("diagcfm._native", ["csrc/module.cpp"])],
    cmdclass={"build_ext": BuildForEveryTarget},
)
