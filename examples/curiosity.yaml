phases: {tasks: gym/own_environment:Slider-v0, steps: 4000}
control: {hidden: [32, 32], discount: 0.8, learning_rate: 3e-3}
representation: curiosity:Curiosity
