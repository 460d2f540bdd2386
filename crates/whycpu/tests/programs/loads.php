<?php

// Loads whose split is known by construction. The first argument, or MODE under FPM, picks one.
// Given a number of rounds too, it prints how many microseconds they took.

namespace Shop;

function leaf(int $rounds): int
{
    for ($sum = 0, $n = 0; $n < $rounds; $n++) {
        $sum += $n % 7 * ($n % 5) + $n % 3; // the hot line
    }
    return $sum;
}

// Both methods have frames of one size, so the leaf lies at the same address under either.
class Cart
{
    public function parse(): int
    {
        return leaf(3000);
    }

    public static function render(): int
    {
        return leaf(1000);
    }
}

function split(): void
{
    (new Cart())->parse();
    Cart::render();
}

function numbers(): \Generator
{
    for ($n = 0; $n < 100; $n++) {
        yield $n * 7919 % 101;
    }
}

function chores(): void
{
    $numbers = iterator_to_array(numbers());
    usort($numbers, fn ($a, $b) => $a <=> $b);
    preg_match('/(\w+)\s+(\w+)!/', implode(' ', $numbers) . '?!');
    try {
        throw new \RuntimeException(md5(json_encode($numbers)));
    } catch (\RuntimeException) {
        (new \Fiber(leaf(...)))->start(1000);
    }
}

class Shelf
{
    public function wait(): void
    {
        array_map(function () {
            report(debug_backtrace(), __LINE__) && fgets(STDIN);
        }, [1]);
    }
}

// Writes PHP's own view of the stack: the line of each frame of a script, innermost first.
function report(array $trace, int $line): bool
{
    file_put_contents('lines.json', json_encode([$line, ...array_column($trace, 'line')]));
    return print("ready\n");
}

$mode = $argv[1] ?? $_SERVER['MODE'];
if ($mode === 'stuck') {
    (new Shelf())->wait();
}
$rounds = $argv[2] ?? $_SERVER['ROUNDS'] ?? null;
if ($rounds === null) {
    echo "ready\n";
}
$began = hrtime(true);
for ($rounds ??= PHP_INT_MAX; $rounds > 0; $rounds--) {
    $mode === 'split' ? split() : chores();
}
echo intdiv(hrtime(true) - $began, 1000), "\n";
