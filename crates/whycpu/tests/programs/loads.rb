# frozen_string_literal: true

# Loads whose split is known by construction. The first argument picks one.
# Given a number of rounds too, it prints how many microseconds they took.

require 'json'
require 'shellwords'

module Shop
  def self.leaf(rounds)
    sum = n = 0
    sum += (n += 1) % 7 while n < rounds # the hot line
    sum
  end

  class Cart
    def parse
      Shop.leaf(3000)
    end

    def self.render
      Shop.leaf(1000)
    end
  end

  module Chores
    def chores
      numbers = Array.new(100) { |n| n * 7919 % 101 }
      numbers.sort { |a, b| a <=> b }.join(' ').match?(/(\w+)\s+(\w+)!/)
      raise JSON.generate(numbers)
    rescue RuntimeError
      Fiber.new { Shop.leaf(100) }.resume
    end
  end

  # Has far more methods than a short measurement finds on the stack.
  class Crowd
    NAMES = Array.new(2000) { |n| "task#{n}" }
    NAMES.each do |name|
      class_eval <<~RUBY, __FILE__, __LINE__ + 1
        def #{name}(turns)                  # def task0(turns)
          turns -= 1 while turns > 0        #   turns -= 1 while turns > 0
        end                                 # end
      RUBY
    end
  end

  class Shelf
    include Chores

    def split
      Cart.new.parse
      Cart.render
    end

    def crowd
      crowd = Crowd.new
      Crowd::NAMES.each { |name| crowd.send(name, 200) }
    end

    # The time goes to the standard library.
    def library
      Shellwords.split('one "two three" ' * 100)
    end

    def wait(queue)
      [queue].each do |source|
        puts source.pop
      end
    end
  end
end

# Writes Ruby's own view of a blocked thread: the line of each frame of this file, innermost first.
def report(thread)
  sleep 0.01 until thread.stop?
  frames = thread.backtrace_locations.reject { |frame| frame.base_label.match?(/\A(each|pop)\z/) }
  File.write('lines.json', JSON.generate(frames.map(&:lineno)))
end

mode, rounds = ARGV
shelf = Shop::Shelf.new
report(Thread.new { shelf.wait(Queue.new) }) if mode == 'stuck'
$stdout.syswrite("ready\n") unless rounds
sleep if mode == 'stuck'
began = Process.clock_gettime(Process::CLOCK_MONOTONIC, :microsecond)
Thread.new { Integer(rounds || 1 << 60).times { shelf.send(mode) } }.join
puts Process.clock_gettime(Process::CLOCK_MONOTONIC, :microsecond) - began
