"""Judges the checks that we write by the mutants of the lines that they match."""

from pytest_dxil.checks.ir import type_names
from pytest_dxil.checks.mutants import mutants_of
from pytest_dxil.filecheck import driver

# Names that start or end like others, lines that look alike, and uses before definitions.
BRANCHES = """\
define float @f(float %a, float %b, i1 %c) {
entry:
  %2 = call float @load(i32 1)
  %20 = call float @load(i32 1)
  %unused = fsub float %b, %b
  %3 = fsub float %a, %b
  %4 = select i1 %c, float %2, float %20
  br i1 %c, label %end, label %loop.end

loop.end:                                         ; preds = %entry
  br label %join

end:                                              ; preds = %entry
  br label %join

join:                                             ; preds = %join, %end, %loop.end
  %5 = phi float [ %3, %end ], [ %4, %loop.end ], [ %6, %join ]
  %6 = fdiv float %20, %2
  call void @g(float %5, i32 1)
  br i1 %c, label %join, label %exit

exit:                                             ; preds = %join
  ret float %2
}
"""


def survivors(checks, output, *options, needed_only=False):
    """Return the mutants of matched lines that pass. `needed_only` spares a line that a twin can stand in for."""

    def run(lines):
        text = "\n".join(line for line in lines if line is not None)
        return driver.run(["checks", *options], text.encode(), files={"checks": checks.encode()}, guesses=False)

    lines = output.split("\n")
    right = run(lines)
    assert right.exit_code == 0, right.stderr.decode()
    found = []
    for index in sorted({match.first_input_line - 1 for match in right.matches()}):
        mutants = mutants_of(lines[index], type_names(output))
        passing = [each for each in mutants if not run([*lines[:index], each.text, *lines[index + 1 :]]).exit_code]
        if not (needed_only and passing and passing[0].text is None):
            found += [(lines[index], each.text) for each in passing]
    return found
