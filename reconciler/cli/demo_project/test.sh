# Runs each script in tests/, and writes the results as JUnit XML, as a real test runner would.
status=0
{
    echo '<testsuite>'
    for file in tests/*.sh; do
        sh "$file" >&2 && failure= || { failure='<failure/>'; status=1; }
        echo "<testcase name='$(basename "$file" .sh)' file='$file'>$failure</testcase>"
    done
    echo '</testsuite>'
} > results.xml
exit $status
