# shellcheck shell=bash
# Recursion, fork, signals and longjmp. Builtins only, since qemu-user cannot exec a guest's programs.
factorial() {
	if (($1 < 2)); then echo 1; else echo $(($1 * $(factorial $(($1 - 1))))); fi
}

trap 'echo caught' USR1
kill -USR1 $$
factorial 6
declare -A squares
for i in {1..50}; do squares[$i]=$((i * i)); done
printf '%s %.3f\n' "${squares[49]}" 2.71828
name=libprobe.so.1
[[ $name =~ ^lib(.*)\.so ]] && echo "${BASH_REMATCH[1]^^}"
(: "${unset_name:?}") 2>/dev/null || echo "failed with $?"
exit 3
