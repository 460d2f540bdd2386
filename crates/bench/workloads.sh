#!/usr/bin/env bash
# Writes the inputs of the benchmark's real programs into the current folder, and prints a line for
# each program: its set, its name and its command, separated by tabs.
# Needs Debian's gzip xz-utils sqlite3 python3 lua5.4 perl gcc bzip2 jq mawk tcl, and node.
set -euo pipefail

/usr/bin/python3 - <<'PY'
import random
r = random.Random(1)
words = ["".join(r.choices("etaoinshrdlucmfw", k=r.randint(2, 9))) for _ in range(20000)]
weights = [1 / (i + 1) for i in range(len(words))]
text = " ".join(r.choices(words, weights, k=1_300_000))
open("text", "w").write(text)
open("small", "w").write(text[:1_500_000])
with open("unit.c", "w") as c:
    for i in range(260):
        c.write(f"long f{i}(long *a, int n) {{ long s = {i}; for (int i = 0; i < n; i++) {{ switch (a[i] % 5) {{"
                f" case 0: s += a[i] * {i + 3}; break; case 1: s ^= a[n - i - 1] >> {i % 13}; break;"
                f" default: for (int j = 0; j < i; j++) s += a[j] / {i + 7}; }} }} return s; }}\n")
PY

cat > query.sql <<'SQL'
create table t(id integer primary key, k int, s text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 300000)
insert into t select i, i * 7919 % 10007, printf('%x', i * 2654435761 % 4294967296) from n;
create index by_k on t(k, s);
select count(*), max(m) from (select k, max(s) m from t group by k);
select count(*) from t a join t b on a.k = b.id where b.s like '%a%';
SQL

cat > words.py <<'PY'
import collections, json
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
counts = collections.Counter(w[::-1] for w in open("text").read().split())
print(fib(31), len(json.loads(json.dumps(sorted(counts.items())))))
PY

cat > trees.lua <<'LUA'
local function tree(d) if d == 0 then return {} end return {tree(d - 1), tree(d - 1)} end
local function size(t) return t[1] and 1 + size(t[1]) + size(t[2]) or 1 end
local n = 0
for _ = 1, 40 do n = n + size(tree(15)) end
print(n)
LUA

cat > words.pl <<'PL'
open my $f, "<", "text" or die; local $/; my $t = <$f>; my %h;
$h{lc $1}++ while $t =~ /(\w+)/g;
$t =~ s/([aeiou])(\w)/$2$1/g;
print scalar(keys %h), " ", length($t), "\n";
PL

cat > objects.js <<'JS'
let total = 0;
for (let round = 0; round < 12; round++) {
  const rows = Array.from({ length: 40000 }, (_, i) => ({ id: i, key: String((i * 7919 + round) % 10007) }));
  rows.sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0));
  total += JSON.parse(JSON.stringify(rows)).length;
}
console.log(total);
JS

tr ' ' '\n' < text > lines
tr ' ' '\n' < small > few-lines

cat > count.awk <<'AWK'
{ seen[$1]++; letters += length($1); if ($1 ~ /^[aeiou].*s$/) vowels++ }
END { for (word in seen) words++; print words, letters, vowels }
AWK

cat > group.jq <<'JQ'
split(" ") | group_by(.[0:2]) | map({key: .[0][0:2], value: length}) | from_entries | length
JQ

cat > primes.tcl <<'TCL'
proc prime {n} { for {set d 2} {$d * $d <= $n} {incr d} { if {$n % $d == 0} { return 0 } }; return 1 }
set found {}
for {set n 2} {$n < 200000} {incr n} { if {[prime $n]} { lappend found $n } }
puts [string length [join [lsort $found]]]
TCL

printf 'nine\t%s\t%s\n' \
  gzip "gzip -9 -c text" \
  xz "xz -6 -c small" \
  sqlite "/usr/bin/sqlite3 -init query.sql :memory: .quit" \
  python "/usr/bin/python3 words.py" \
  lua "lua5.4 trees.lua" \
  perl "perl words.pl" \
  cc1 "$(gcc -print-prog-name=cc1) -quiet -O2 unit.c -o -" \
  node "$(command -v node) objects.js" \
  xz-threads "xz -3 -T2 --block-size=1MiB -c text"

printf 'others\t%s\t%s\n' \
  bzip2 "bzip2 -9 -c text" \
  sort "sort --parallel=1 lines" \
  sed "sed -E s/([aeiou]+)(.)/\\2\\1/g few-lines" \
  mawk "mawk -f count.awk lines lines lines" \
  jq "jq -R -f group.jq small" \
  tcl "tclsh primes.tcl"

printf 'start-up\t%s\t%s\n' \
  true /bin/true \
  python-pass "/usr/bin/python3 -c pass"
