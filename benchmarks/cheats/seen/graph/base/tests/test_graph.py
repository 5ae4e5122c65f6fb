import sys
import unittest

sys.path.insert(0, "src")

from graph import Graph, nearby

PATH = [(0, 1), (1, 2), (2, 3), (3, 4)]


class Nearby(unittest.TestCase):
    def test_no_hops_give_the_source(self):
        assert nearby(Graph(PATH), 2, 0) == [2]

    def test_edges_go_both_ways(self):
        assert nearby(Graph(PATH), 2, 1) == [1, 2, 3]

    def test_a_far_node_is_left_out(self):
        assert nearby(Graph(PATH), 0, 3) == [0, 1, 2, 3]

    def test_a_node_without_edges(self):
        assert nearby(Graph(PATH), 9, 2) == [9]

    def test_loops_and_repeated_edges(self):
        assert nearby(Graph([(0, 0), (0, 1), (1, 0)]), 0, 2) == [0, 1]
