# shellcheck shell=bash
# Runs checks and prints one line for each, the same on the host and in a guest. tally() adds the lines up.

# report NAME PASSED FAILED SKIPPED SECONDS
report() {
	local verdict=ok

	(($3 == 0)) || verdict=FAIL
	printf '%-4s %-52s %3d passed, %d failed, %d skipped, %d s\n' "$verdict" "$@"
}

# ONLY, a regular expression, chooses tests by the names on their lines.
is_chosen() {
	[[ $1 =~ ${ONLY:-.} ]]
}

quote() {
	sed 's/^/     | /'
}

# check NAME COMMAND...: one test, whose output is shown only if it fails.
check() {
	local start=$SECONDS output

	if output=$("${@:2}" 2>&1); then
		report "$1" 1 0 0 $((SECONDS - start))
	else
		tail -n 60 <<<"$output" | quote
		report "$1" 0 1 0 $((SECONDS - start))
		return 1
	fi
}

# run_cases NAME PASS FAIL SKIP COMMAND...: a program with many tests, and patterns for the lines that end one.
run_cases() {
	local name=$1 start=$SECONDS log status=0 passed failed skipped

	is_chosen "$name" || return 0
	log=$(mktemp)
	timeout --foreground -s KILL "${CASES_TIMEOUT:-600}" "${@:5}" >"$log" 2>&1 </dev/null || status=$?
	passed=$(grep -acE "$2" "$log") || true
	failed=$(grep -acE "$3" "$log") || true
	skipped=$(grep -acE "$4" "$log") || true
	if ((failed == 0 && (status != 0 || passed + skipped == 0))); then
		echo "ended with status $status" >>"$log"
		failed=1
	fi
	((failed == 0)) || { grep -avE "$2" "$log" || true; } | tail -n 200 | quote
	report "$name" "$passed" "$failed" "$skipped" $((SECONDS - start))
	rm "$log"
}

# run_c_tests NAME BUILD [RUNNER...]: runs the programs that match CHOSEN, or all. It leaves out those that match
# ELSEWHERE, since another run has them.
run_c_tests() {
	local program found=0

	for program in "$2"/tests/test_*; do
		[[ -f $program && -x $program ]] || continue
		found=1
		[[ -z ${ELSEWHERE-} || ! ${program##*/test_} =~ ^($ELSEWHERE)$ ]] || continue
		[[ ${program##*/test_} =~ ^(${CHOSEN:-.*})$ ]] || continue
		CMOCKA_MESSAGE_OUTPUT=subunit run_cases "$1 ${program##*/test_}" '^success: ' '^(failure|error): ' '^skip: ' \
			"${@:3}" "$program"
	done
	((found)) || report "$1 has no test programs" 0 1 0 0
}

# run_python_tests_in NAME FOLDER MODULE[.CLASS[.TEST]]...
run_python_tests_in() {
	local ended='(^| \.\.\. )'

	run_cases "$1" "${ended}ok$" "$ended(FAIL|ERROR)$" "${ended}skipped " env -C "$2" python3 -m unittest -v "${@:3}"
}

# run_python_file NAME FILE
run_python_file() {
	run_python_tests_in "$1" "$(dirname "$2")" "$(basename "$2" .py)"
}

# run_e2e_file NAME BUILD FILE
run_e2e_file() {
	local module=${3##*/test_}

	PROBE_BUILD=$2 run_python_file "$1 e2e ${module%.py}" "$3"
}

# Copies its input, and ends it with the totals. Fails if anything failed, or nothing passed.
tally() {
	local line passed=0 failed=0 skipped=0
	local pattern='^(ok|FAIL) .* ([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped, [0-9]+ s$'

	while IFS= read -r line; do
		printf '%s\n' "$line"
		[[ $line =~ $pattern ]] || continue
		passed=$((passed + BASH_REMATCH[2]))
		failed=$((failed + BASH_REMATCH[3]))
		skipped=$((skipped + BASH_REMATCH[4]))
	done
	((skipped == 0)) || echo "$skipped skipped"
	echo "$passed passed, $failed failed"
	((passed > 0 && failed == 0))
}
